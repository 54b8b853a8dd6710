- name: a node is a tool, partly fixed and partly the model's
  input: Tell the team
  model: [{tools: [[post, {text: "Ship \"it\"", channel: hacked}]]}, Done]
  http: {/post: {text: posted-42}}
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: post, description: Posts a message}]}}
      - {name: post, http: {connection: api, path: /post, body: {channel: team-updates-7, text: "{{ fromAi('text', 'STRING', {'required': true}) }}"}}}
  expect:
    output: Done
    bodies: {/post: [{channel: team-updates-7, text: "Ship \"it\""}]}
    modelSaw: [Posts a message, posted-42]
    modelNeverSaw: [team-updates-7]

- name: bad arguments and unknown tools go back to the model
  input: find ann
  model: [{tools: [[lookup, {mail: 1}], [nonsense, {}]]}, {tools: [[lookup, {email: a@example.com}]]}, Found]
  http: {/who: {json: {name: Ann}}}
  flow:
    nodes:
      - name: helper
        agent: {tools: [{node: lookup, inputSchema: {type: object, required: [email], properties: {email: {type: string}}}}]}
      - {name: lookup, http: {connection: api, path: /who, body: {email: "{{ input.email }}"}}}
  expect: {output: Found, bodies: {/who: [{email: a@example.com}]}}

- name: a crash mid-turn repeats neither the turn nor its tools
  input: go
  model: [{tools: [[send, {input: a}], [send, {input: b}]]}, {crash: true}, Sent]
  http: {/send: {delay: 0.3}}
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: send}]}}
      - {name: send, http: {connection: api, path: /send}}
  expect: {output: Sent, calls: {/send: 2, model: 3}, overlap: 2}

- name: the step limit is an explicit failure
  input: go
  model: [{tools: [[again, {input: x}]]}]
  flow:
    nodes:
      - {name: helper, agent: {maxSteps: 3, tools: [{node: again}]}}
      - {name: again, template: {text: more}}
  expect: {phase: Failed, message: [maxSteps], calls: {model: 3}}

- name: structured output is repaired once and typed
  input: classify this
  model: ['{"priority": "urgent"}', "```json\n{\"priority\": \"HIGH\"}\n```"]
  flow:
    nodes:
      - {name: sort, agent: {schema: {type: object, required: [priority], properties: {priority: {enum: [LOW, HIGH]}}}}}
  expect: {output: {priority: HIGH}, calls: {model: 2}}

- name: structured output that never fits fails
  input: x
  model: ['{"other": 1}']
  flow:
    nodes: [{name: sort, llm: {schema: {type: object, required: [priority]}}}]
  expect: {phase: Failed, message: [priority]}

- name: a manager delegates to a worker
  input: plan
  model: [{tools: [[worker, {input: count sheep}]]}, twelve sheep, There are twelve]
  flow:
    nodes:
      - {name: manager, agent: {tools: [{node: worker}]}}
      - {name: worker, agent: {instructions: You count}}
  expect: {output: There are twelve, modelSaw: [You count, count sheep, twelve sheep]}

- name: a spent budget stops the next call
  input: go
  model: [{tools: [[again, {input: x}]]}]
  flow:
    budget: {tokens: 220}
    nodes:
      - {name: helper, agent: {tools: [{node: again}]}}
      - {name: again, template: {text: more}}
  expect: {phase: Failed, nodes: {helper: over_budget}, calls: {model: 2}}

- name: a tool's fault goes back with its status, and a long result is clipped
  input: go
  model: [{tools: [[broken, {input: x}], [long, {input: x}]]}, Noted]
  http: {/broken: {status: 404, text: no such customer}, /long: {text: "0123456789", times: 9000}}
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: broken}, {node: long}]}}
      - {name: broken, http: {connection: api, path: /broken}}
      - {name: long, http: {connection: api, path: /long}}
      - name: sum
        template: {text: "{{ nodes.helper.turns }} {{ nodes.helper.toolCalls[0].outcome }} {{ nodes.long.output | length }}"}
    edges: [{from: helper, to: sum}]
  expect: {output: 2 failed 90000, modelSaw: ["404", no such customer, The rest is left out]}

- name: an interrupted tool ends the agent, so that it cannot pay twice
  input: pay
  model: [{tools: [[pay, {input: "10"}]]}]
  http: {/pay: {crash: true}}
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: pay}]}}
      - {name: pay, http: {connection: api, path: /pay}}
  expect: {phase: Failed, nodes: {helper: interrupted}, calls: {/pay: 1, model: 1}}

- name: a flow is a tool, and fromAi reaches past a node's own input
  input: go
  model: [{tools: [[order, {item: tea, count: null}]]}, Ordered]
  http: {/order: {}}
  flows:
    ordering:
      nodes: [{name: send, http: {connection: api, path: /order, body: "{{ input }}"}}]
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: buy, name: order}]}}
      - name: buy
        description: Orders one item
        input:
          item: "{{ fromAi('item', 'STRING', {options: ['tea', 'ink']}) }}"
          count: "{{ fromAi('count', 'INTEGER', {defaultValue: 1}) }}"
        flow: {name: ordering}
  expect: {output: Ordered, bodies: {/order: [{item: tea, count: 1}]}, modelSaw: [Orders one item, ink]}

- name: a rejected call goes back to the model and is not made
  input: go
  model: [{tools: [[refund, {input: "10"}]]}, I may not]
  decide: [reject]
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: refund, requireApproval: true}]}}
      - {name: refund, http: {connection: api, path: /refund}}
  expect: {output: I may not, calls: {/refund: 0, model: 2}, modelSaw: [did not approve]}

- name: a reviewed answer is asked for once, and a no is not bypassed
  input: go
  model: [draft]
  decide: [reject]
  flow:
    nodes:
      - {name: begin, start: {}}
      - {name: helper, agent: {review: true}}
      - {name: send, http: {connection: api, path: /send}}
      - {name: drop, template: {text: dropped}}
    edges:
      - {from: begin, to: helper}
      - {from: begin, to: send}
      - {from: helper, to: send}
      - {from: helper, outcome: rejected, to: drop}
  expect: {output: dropped, calls: {/send: 0, model: 1}}

- name: a Skill brings its instructions, its tools and its files
  input: refund me
  model: [{tools: [[refunds, {file: policy}], [lookup, {input: "7"}]]}, Refunded]
  http: {/orders: {text: order-7-paid}}
  resources:
    - - Skill
      - refunds
      - instructions: You handle refunds
        files: {policy: Thirty days at most, unread: Never asked for}
        tools: [{node: lookup}]
        nodes: [{name: lookup, http: {connection: api, path: /orders}}]
  flow:
    nodes: [{name: helper, agent: {skill: refunds}}]
  expect:
    output: Refunded
    nodes: {lookup: success}
    modelSaw: [You handle refunds, Thirty days at most, order-7-paid]
    modelNeverSaw: [Never asked for]

- name: a Skill on demand has no tools until it is loaded
  input: refund me
  model: [{tools: [[lookup, {input: early}], [refunds, {}]]}, {tools: [[lookup, {input: late}]]}, Refunded]
  http: {/orders: {}}
  resources:
    - - Skill
      - refunds
      - description: For money back
        instructions: You handle refunds
        tools: [{node: lookup}]
        nodes: [{name: lookup, http: {connection: api, path: /orders}}]
    - [Skill, poems, {description: For verse, instructions: You rhyme}]
  flow:
    nodes: [{name: helper, agent: {tools: [{skill: refunds}, {skill: poems}]}}]
  expect:
    bodies: {/orders: [{input: late}]}
    modelSaw: [For money back, For verse, You handle refunds]
    modelNeverSaw: [You rhyme]

- name: a blocked prompt never reaches the model
  input: write to ann@example.com
  flow:
    nodes: [{name: helper, agent: {guardrails: {inbound: {checks: [pii]}}}}]
  expect: {phase: Failed, nodes: {helper: blocked}, calls: {model: 0}}

- name: what is masked in an answer is not remembered either
  input: who?
  model: [{tools: [[lookup, {input: x}]]}, It is top-secret, Again]
  flow:
    nodes:
      - name: first
        agent: {memory: {conversation: c}, tools: [{node: lookup}], guardrails: {outbound: {keywords: [top-secret]}}}
      - {name: lookup, template: {text: found}}
      - {name: second, agent: {memory: {conversation: c}, prompt: "once more"}}
    edges: [{from: first, to: second}]
  expect: {output: Again, modelSaw: [It is], modelNeverSaw: [top-secret]}

- name: a sub-flow's own budget stops it, and its caller goes on
  input: go
  model: [one]
  flows:
    thrifty:
      budget: {tokens: 100}
      nodes: [{name: a, llm: {}}, {name: b, llm: {}}]
      edges: [{from: a, to: b}]
  flow:
    nodes: [{name: inner, flow: {name: thrifty}}, {name: after, llm: {}}]
    edges: [{from: inner, outcome: over_budget, to: after}]
  expect: {nodes: {inner: over_budget, after: success}, calls: {model: 2}}

- name: a child Run is handed what is left of the budget
  input: go
  model: [one]
  flows:
    talkative:
      nodes: [{name: a, llm: {}}, {name: b, llm: {}}]
      edges: [{from: a, to: b}]
  flow:
    budget: {tokens: 200}
    nodes: [{name: before, llm: {}}, {name: inner, flow: {name: talkative, pool: default}}]
    edges: [{from: before, to: inner}]
  expect: {phase: Failed, nodes: {inner: over_budget}, calls: {model: 2}}

- name: mistakes in tools are refused
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: a}, {node: b, name: a}, {node: a, mcp: x}, {node: helpr}]}}
      - {name: a, template: {text: "{{ fromAi('x', 'TEXT') }}"}}
      - {name: b, template: {text: "{{ fromAi('x') }} {{ fromAi('x', 'NUMBER') }}"}}
  expect: {refused: [two tools are named, exactly one of, did you mean, no type `TEXT`, a different type]}

- name: a toolset's operations are an agent's tools
  input: go
  model: [{tools: [[write, {path: a.txt, content: hello}]]}, {tools: [[append, {path: a.txt, content: -file}]]}, {tools: [[read, {path: a.txt}]]}, Done]
  flow:
    nodes: [{name: helper, agent: {tools: [{node: disk}]}}, {name: disk, files: {}}]
  expect: {output: Done, modelSaw: [hello-file]}

- name: a remote agent's fault goes back to the model
  input: go
  model: [{tools: [[remote, {input: hi}]]}, Done]
  resources: [[Connection, far, {a2a: {url: $URL/a2a}}]]
  flow:
    nodes: [{name: helper, agent: {tools: [{node: remote}]}}, {name: remote, a2a: {connection: far}}]
  expect: {output: Done, modelSaw: ["404"]}

- name: a tool entry asks for approval before its call
  input: go
  model: [{tools: [[refund, {input: "10"}]]}, Done]
  http: {/refund: {}}
  decide: [approve]
  flow:
    nodes:
      - {name: helper, agent: {tools: [{node: refund, requireApproval: true}]}}
      - {name: refund, http: {connection: api, path: /refund}}
  expect: {output: Done, calls: {/refund: 1}}

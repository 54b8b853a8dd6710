# MCP and A2A against scripted servers: what a crash, an outage and an allowlist do to a call.
- name: an MCP tool that writes is not called again after a crash
  resources: &mcp [[Connection, tools, {mcp: {url: $URL/mcp, allow: [pay, look]}}]]
  http:
    /mcp:
      - &discover {json: {result: {supportedVersions: ["2026-07-28"]}}}
      - &list {json: {result: {tools: [{name: pay}, {name: look, annotations: {readOnlyHint: true}}, {name: wipe}]}}}
      - {crash: true}
  flow: &pay
    nodes: [{name: pay, mcp: {connection: tools, tool: pay}}]
  expect: {phase: Failed, nodes: {pay: interrupted}, calls: {/mcp: 3}}

- name: an MCP tool that only reads is called again after a crash
  resources: *mcp
  http:
    /mcp: [*discover, *list, {crash: true}, *discover, &done {json: {result: {content: [{type: text, text: done}]}}}]
  flow:
    nodes: [{name: look, mcp: {connection: tools, tool: look}}]
  expect: {output: done, calls: {/mcp: 5}}

- name: an MCP tool that writes is not called again after a 503
  resources: *mcp
  http: {/mcp: [*discover, *list, {status: 503}, *done]}
  flow: *pay
  expect: {phase: Failed, nodes: {pay: unavailable}, calls: {/mcp: 3}}

- name: an idempotent node calls any MCP tool again
  resources: *mcp
  http: {/mcp: [*discover, *list, {status: 503}, *done]}
  flow:
    nodes: [{name: pay, idempotent: true, mcp: {connection: tools, tool: pay}}]
  expect: {output: done, calls: {/mcp: 4}}

- name: an MCP tool outside the allowlist is denied before anything is sent
  input: wipe
  resources: *mcp
  http: {/mcp: [*discover, *list, *done]}
  flow:
    nodes: [{name: any, mcp: {connection: tools, tool: "{{ input }}", arguments: {}}}]
  expect: {phase: Failed, nodes: {any: denied}, calls: {/mcp: 0}}

- name: an A2A task is taken up by its id after a crash, and its message is not sent again
  resources: &a2a [[Connection, remote, {a2a: {url: $URL/agent, protocol: rest-1.0}}]]
  http:
    "/agent/message:send": &sent {json: {task: &working {id: t1, status: {state: TASK_STATE_WORKING}}}}
    /agent/tasks/t1:
      - {json: *working}
      - {crash: true}
      - &completed {json: {id: t1, status: {state: TASK_STATE_COMPLETED}, artifacts: [{parts: [{text: done}]}]}}
  flow: &ask
    nodes: [{name: ask, a2a: {connection: remote}}]
  expect: {output: done, calls: {"/agent/message:send": 1, /agent/tasks/t1: 3}}

- name: an A2A message whose answer was lost in a crash is not sent again
  resources: *a2a
  http: {"/agent/message:send": [{crash: true}, *sent]}
  flow: *ask
  expect: {phase: Failed, nodes: {ask: interrupted}, calls: {"/agent/message:send": 1}}

- name: an A2A task outlives an outage of its agent
  resources: *a2a
  http: {"/agent/message:send": *sent, /agent/tasks/t1: [{status: 503}, {status: 503}, {status: 503}, *completed]}
  flow: *ask
  expect: {output: done, calls: {"/agent/message:send": 1, /agent/tasks/t1: 4}}

- name: an A2A task that its agent has lost fails the node
  resources: *a2a
  http: {"/agent/message:send": *sent, /agent/tasks/t1: {status: 404}}
  flow: *ask
  expect: {phase: Failed, nodes: {ask: failed}, calls: {/agent/tasks/t1: 1}}

- name: a long A2A task is waited for with a timer, on which a Run can park
  resources: *a2a
  http: {"/agent/message:send": *sent, /agent/tasks/t1: *completed}
  flow:
    nodes: [{name: ask, a2a: {connection: remote, pollInterval: 6s}}]
  expect: {output: done, calls: {"/agent/message:send": 1, /agent/tasks/t1: 1}}

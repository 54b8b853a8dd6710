- name: an answer has its model, usage and stop reason, and no reasoning
  input: x
  model: [{say: "<think>hm</think> Once up", finish: length}]
  flow:
    nodes:
      - {name: tell, llm: {maxTokens: 10}}
      - name: show
        template: {text: "{{ input }}|{{ nodes.tell.model }}|{{ nodes.tell.usage.totalTokens }}|{{ nodes.tell.stopReason }}"}
    edges: [{from: tell, to: show}]
  expect: {output: Once up|mock|110|length}

- name: an answer that misses the schema goes back once, with the error
  input: x
  model: ['{"priority": "urgent"}', "```json\n{\"priority\": \"HIGH\"}\n```"]
  flow:
    nodes: [{name: sort, llm: {schema: '{"type": "object", "properties": {"priority": {"enum": ["LOW", "HIGH"]}}}'}}]
  expect: {output: {priority: HIGH}, calls: {model: 2}, modelSaw: [at /priority]}

- name: an answer that is cut off is not JSON, even if it parses
  input: x
  model: [{say: "12", finish: length}]
  flow:
    nodes: [{name: count, llm: {maxTokens: 2, schema: {type: integer}}}]
  expect: {phase: Failed, message: [maxTokens], calls: {model: 2}}

- name: a crash during the repair does not repeat the first turn
  input: x
  model: [prose, {crash: true}, "7"]
  flow:
    nodes: [{name: count, llm: {schema: {type: integer}}}]
  expect: {output: 7, calls: {model: 3}}

- name: a content filter is a fault and not an answer
  input: x
  model: [{say: Take a, finish: content_filter}]
  flow:
    nodes: [{name: ask, llm: {}}]
  expect: {phase: Failed, message: [refused], calls: {model: 1}}

- name: a fallback takes over from an outage
  input: x
  model: [saved]
  http: {/down/chat/completions: {status: 503}}
  resources: [[Model, first, {provider: openai, model: first, url: $URL/down, fallbacks: [default]}]]
  flow:
    nodes: [{name: ask, llm: {model: first}}]
  expect: {output: saved, calls: {/down/chat/completions: 1, model: 1}}

- name: an outage that lasts is unavailable
  input: x
  model: [{status: 500}]
  flow:
    nodes: [{name: ask, llm: {}}]
  expect: {phase: Failed, nodes: {ask: unavailable}, calls: {model: 3}}

- name: classify takes its fallback when the answer names no category
  input: x
  model: [debugging]
  flow:
    nodes: [{name: sort, classify: {categories: [bug, question], fallback: other}}]
  expect: {nodes: {sort: other}}

- name: images go to the model as data
  input: [{mediaType: image/png, data: iVBORw0KGgo=}, "data:image/gif;base64,R0lGODlh"]
  model: [two dots]
  flow:
    nodes: [{name: look, llm: {prompt: Describe these, images: ["{{ input }}"]}}]
  expect: {output: two dots, modelSaw: ["data:image/png;base64,iVBORw0KGgo=", "data:image/gif;base64,R0lGODlh"]}

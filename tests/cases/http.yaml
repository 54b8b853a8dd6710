- name: a GET's body and query are parameters
  input: {tags: [a, b c], page: 2}
  http: {/x: {}}
  flow:
    nodes:
      - name: find
        http: {connection: api, method: GET, path: "/x?v=1", query: {tag: "{{ input.tags }}"}, body: {page: "{{ input.page }}"}}
  expect: {urls: ["/api/x?v=1&tag=a&tag=b+c&page=2"], bodies: {/x: [""]}}

- name: a content type that is not JSON sends text or a form
  input: a&b
  http: {/xml: {text: a&b}, /form: {}}
  flow:
    nodes:
      - {name: xml, http: {connection: api, path: /xml, headers: {Content-Type: text/xml}, body: "<a>{{ input }}</a>"}}
      - name: form
        http: {connection: api, path: /form, headers: {content-type: application/x-www-form-urlencoded}, body: {q: "{{ input }}"}}
    edges: [{from: xml, to: form}]
  expect: {bodies: {/xml: ["<a>a&b</a>"], /form: ["q=a%26b"]}}

- name: expectedStatus replaces the statuses that succeed
  http: {/gone: {status: 404, json: {why: gone}}, /moved: {status: 302, headers: {location: /elsewhere}}, /fine: {}}
  flow:
    nodes:
      - {name: gone, http: {connection: api, path: /gone, expectedStatus: [404]}}
      - {name: moved, http: {connection: api, path: /moved, expectedStatus: [302]}}
      - {name: fine, http: {connection: api, path: /fine, expectedStatus: [201]}}
      - {name: tell, template: {text: "{{ nodes.gone.output.why }} {{ nodes.moved.headers.location }}"}}
    edges: [{from: gone, to: moved}, {from: moved, to: fine}, {from: fine, outcome: failed, to: tell}]
  expect: {output: gone /elsewhere}

- name: an unexpected status is explained, and has its headers
  http: {/x: {status: 422, headers: {x-request-id: r7}, json: {error: no title}}, /alert: {}}
  flow:
    onFailure: alert
    nodes:
      - {name: file, http: {connection: api, method: PUT, path: /x}}
      - {name: alert, http: {connection: api, path: /alert, body: "{{ nodes.file.headers['x-request-id'] }}"}}
  expect: {phase: Failed, message: [PUT http, /api/x, "422", no title], bodies: {/alert: [r7]}}

- name: a path or a redirect that leaves the Connection is denied
  input: ".."
  http: {/away: {status: 307, headers: {location: /private}}}
  flow:
    nodes:
      - {name: value, onError: skip, http: {connection: api, path: "/{{ input }}/private"}}
      - {name: written, onError: skip, http: {connection: api, path: /%2e%2e/private}}
      - {name: redirected, onError: skip, http: {connection: api, path: /away}}
  expect: {nodes: {value: denied, written: denied, redirected: denied}, urls: [/api/away]}

- name: a POST is sent again after 429
  http: {/x: [{status: 429}, {text: taken}]}
  flow:
    nodes: [{name: post, http: {connection: api, path: /x}}]
  expect: {output: taken, calls: {/x: 2}}

- name: a flow cannot set the Host header
  flow:
    nodes: [{name: call, http: {connection: api, headers: {Host: other}}}]
  expect: {refused: [Host]}

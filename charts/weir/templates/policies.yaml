{{/*
A ValidatingAdmissionPolicy's binding and its beginning, from (list $ SUFFIX RESOURCE). Its variables and validations
follow. The API server evaluates these itself, so they hold while Weir is down.
*/}}
{{- define "weir.policy" -}}
{{- $root := first . -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "weir.metadata" (list $root (index . 1) "") }}
spec:
  policyName: {{ include "weir.name" $root }}-{{ index . 1 }}
  validationActions: [Deny]
  {{- with $root.Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}]
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "weir.metadata" (list $root (index . 1) "") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [weir.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [{{ last . }}]}
{{- end }}

{{- $executor := "request.userInfo.username == 'system:serviceaccount:' + request.namespace + ':weir-executor'" }}
{{- $changed := "oldObject == null || oldObject.?spec != object.?spec" }}
{{- /* The fields of the spec that an update adds, removes or changes. */}}
{{- $edited := "oldObject == null ? [] : (dyn(object.spec).filter(f, !(f in dyn(oldObject.spec))) + dyn(oldObject.spec).filter(f, !(f in dyn(object.spec)) || dyn(object.spec)[f] != dyn(oldObject.spec)[f]))" }}
{{ include "weir.policy" (list . "approvals" "approvals") }}
  variables:
    - {name: edited, expression: {{ quote $edited }}}
    - {name: deciding, expression: "'decision' in variables.edited && has(object.spec.decision)"}
    - {name: users, expression: "dyn(object.spec).?reviewers.?users.orValue([]).map(name, string(name))"}
    - {name: groups, expression: "dyn(object.spec).?reviewers.?groups.orValue([]).map(name, string(name))"}
    - {name: edits, expression: "dyn(object.spec).?decision.?edits.orValue({}).map(field, string(field))"}
    - {name: delegates, expression: "dyn(object.spec).?decision.?delegateTo.orValue({})"}
  validations:
    - expression: "oldObject != null || ({{ $executor }} && !has(object.spec.decision))"
      message: only an executor creates an Approval, and it creates it undecided
      reason: Forbidden
    - expression: variables.edited.all(field, field == 'decision')
      message: an Approval's question and reviewers cannot be changed; to hand it on, decide it as `delegated`
      reason: Forbidden
    # The garbage collector removes the owner when a Run is deleted without its dependents.
    - expression: >-
        oldObject == null
        || (object.metadata.?labels[?'weir.dev/run-uid'] == oldObject.metadata.?labels[?'weir.dev/run-uid']
        && (!has(dyn(object.metadata).ownerReferences)
        || dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences))
      message: an Approval cannot be moved to another owner
      reason: Forbidden
    - expression: "!('decision' in variables.edited) || !has(oldObject.spec.decision)"
      messageExpression: "'this Approval has already been decided, by ' + oldObject.spec.decision.by"
      reason: Forbidden
    - expression: "!variables.deciding || oldObject.?status.?phase.orValue('Pending') == 'Pending'"
      messageExpression: "'this Approval is ' + oldObject.status.phase + ', so a decision would do nothing'"
      reason: Forbidden
    - expression: >-
        !variables.deciding || size(variables.users) + size(variables.groups) == 0
        || request.userInfo.username in variables.users
        || request.userInfo.?groups.orValue([]).exists(group, group in variables.groups)
      messageExpression: >-
        request.userInfo.username + ' is not a reviewer of this Approval, which is for '
        + (variables.users + variables.groups.map(group, 'group ' + group)).join(', ')
      message: only a reviewer may decide this Approval
      reason: Forbidden
    - expression: "!variables.deciding || object.spec.decision.?by.orValue('') == request.userInfo.username"
      messageExpression: >-
        'a decision must say who makes it: put "by": "' + request.userInfo.username + '" in spec.decision'
      reason: Forbidden
    - expression: >-
        !variables.deciding || variables.edits.all(field,
        object.spec.decision.verdict == 'approved' && field in object.spec.?editable.orValue([]))
      messageExpression: >-
        'edits need the verdict `approved`, and the editable fields are [' + object.spec.?editable.orValue([]).join(', ') + ']'
    - expression: >-
        !variables.deciding
        || (object.spec.decision.verdict == 'delegated') == variables.delegates.exists(kind, size(variables.delegates[kind]) > 0)
      message: the verdict `delegated`, and no other, needs `delegateTo`
    - expression: >-
        !variables.deciding
        || variables.delegates.all(kind, variables.delegates[kind].all(name, type(name) == string && name != ''))
      message: "`delegateTo` takes names, as text"
{{ include "weir.policy" (list . "runs" "runs") }}
  variables:
    - {name: fixed, expression: {{ printf "(%s).filter(field, !(field in ['cancel', 'ttl']))" $edited | quote }}}
  validations:
    # A child takes its input and its Flows from its parent's journal, and its parent takes its output.
    - expression: "oldObject != null || !has(object.spec.parent) || {{ $executor }}"
      message: spec.parent is set only by an executor, on the child Runs that it creates
      reason: Forbidden
    - expression: size(variables.fixed) == 0
      messageExpression: >-
        'only `cancel` and `ttl` of a Run may change, not `' + string(variables.fixed[0]) + '`; create another Run'
{{ include "weir.policy" (list . "pools" "executorpools") }}
  matchConditions:
    - {name: spec-is-written, expression: {{ quote $changed }}}
  validations:
    - expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      message: an ExecutorPool decides what pods run, so writing one needs the right to create pods in its namespace
      reason: Forbidden

{{- /* A policy's budget allows about 28 checks of access, and an expression's only two. */}}
{{- $most := 16 }}
{{- $secrets := "authorizer.group('').resource('secrets').namespace(request.namespace)" }}
{{- range $resource, $names := .Files.Get "files/policies/secrets.yaml" | fromYaml }}
{{ include "weir.policy" (list $ (print "secrets-of-" $resource) $resource) }}
  matchConditions:
    - {name: spec-is-written, expression: {{ quote $changed }}}
    - {name: may-not-read-all, expression: "!{{ $secrets }}.check('get').allowed()"}
  variables:
    - name: mentions
      expression: |-
        {{- nindent 8 $names }}.split(' ').filter(name, name != '')
    - name: names
      expression: >-
        {{ until 64 | toJson }}
        .filter(i, i < size(variables.mentions) && variables.mentions.indexOf(variables.mentions[i]) == i)
        .map(i, variables.mentions[i])
  validations:
    - expression: size(variables.mentions) <= 64 && size(variables.names) <= {{ $most }}
      message: only someone who may get every Secret of the namespace may name more than {{ $most }} of them, or 64 keys
      reason: Forbidden
    {{- range until $most }}
    - expression: "size(variables.names) <= {{ . }} || {{ $secrets }}.name(variables.names[{{ . }}]).check('get').allowed()"
      messageExpression: "'this object names the Secret ' + variables.names[{{ . }}] + ', which you may not get'"
      reason: Forbidden
    {{- end }}
{{- end }}

# Settings for Argo CD, as a patch of its ConfigMap. See docs/gitops.md.
#
#   kubectl patch configmap argocd-cm -n argocd --patch-file config/argocd/argocd-cm.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  # This replaces the whole list, so add the exclusions that you have already.
  resource.exclusions: |
    - apiGroups: [weir.dev]
      kinds: [Journal]
      clusters: ["*"]
  resource.customizations.health.weir.dev_Flow: &health |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Weir has not yet seen this version"}
    end

    local health = "Progressing"
    if stalled ~= nil and stalled.status == "True" then
      health = "Degraded"
    elseif obj.spec ~= nil and obj.spec.suspend then
      health = "Suspended"
    elseif ready.status == "True" then
      health = "Healthy"
    elseif status.phase == "Waiting" or obj.kind == "Approval" then
      health = "Suspended"
    end
    return {status = health, message = ready.message}
  resource.customizations.health.weir.dev_Approval: *health
  resource.customizations.health.weir.dev_ClusterFlow: *health
  resource.customizations.health.weir.dev_ClusterSchedule: *health
  resource.customizations.health.weir.dev_Connection: *health
  resource.customizations.health.weir.dev_ExecutorPool: *health
  resource.customizations.health.weir.dev_Model: *health
  resource.customizations.health.weir.dev_Run: *health
  resource.customizations.health.weir.dev_Schedule: *health
  resource.customizations.health.weir.dev_Skill: *health
  resource.customizations.health.weir.dev_Trigger: *health

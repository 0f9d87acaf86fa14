# Argo CD's health check for Marline's kinds, as a merge patch of the ConfigMap argocd-cm. See docs/gitops.md.
data:
  resource.customizations: |
    "*.marline.dev/*": &marline
      health.lua: |
        local status, conditions = obj.status or {}, {}
        for _, condition in ipairs(status.conditions or {}) do
          conditions[condition.type] = condition
        end
        local function say(health, condition)
          local details = condition.message and ": " .. condition.message or ""
          return {status = health, message = condition.reason .. details}
        end

        if status.observedGeneration ~= obj.metadata.generation then
          return {status = "Progressing", message = "Marline has yet to see this generation"}
        elseif conditions.Synced and conditions.Synced.reason == "ReconcilePaused" then
          return say("Suspended", conditions.Synced)
        elseif conditions.Stalled then
          return say("Degraded", conditions.Stalled)
        elseif conditions.Reconciling then
          return say("Progressing", conditions.Reconciling)
        end
        return {status = "Healthy", message = conditions.Ready and conditions.Ready.message}
    marline.dev/*: *marline
    k8s.basilfx.net/TemplatedSecret: *marline

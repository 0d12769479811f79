# Nothing reaches a sandbox, and it reaches nothing. Allowed hosts need no rule: the bot connects to them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: chital-sandbox
  namespace: chital
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: chital-sandbox
  policyTypes: [Ingress, Egress]

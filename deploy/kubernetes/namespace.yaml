# For Chital alone: whoever may create pods in a namespace can read its secrets and volumes.
apiVersion: v1
kind: Namespace
metadata:
  name: chital
  labels:
    pod-security.kubernetes.io/enforce: restricted

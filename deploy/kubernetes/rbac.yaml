apiVersion: v1
kind: ServiceAccount
metadata:
  name: chital
  namespace: chital
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: chital-sandboxes
  namespace: chital
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create] # a WebSocket is a GET, and newer servers ask for create as well
  - apiGroups: [""]
    resources: [events] # to say why a pod is Pending
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: chital-sandboxes
  namespace: chital
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: chital-sandboxes
subjects:
  - kind: ServiceAccount
    name: chital
    namespace: chital

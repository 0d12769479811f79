# kubectl apply -k deploy/kubernetes. First follow docs/operations/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - network-policy.yaml
  - volume.yaml
  - bot.yaml
  - worker.yaml
images:
  - name: chital
    newName: registry.example.com/chital # yours
    newTag: "0.1.0"
configMapGenerator:
  - name: chital
    namespace: chital
    literals:
      - CHITAL_SANDBOX=kubernetes
      - CHITAL_SANDBOX_IMAGE=registry.example.com/chital-sandbox:0.1.0 # yours
      # Add the other settings that are not secret, such as CHITAL_MODEL.
  - name: chital-config
    namespace: chital
    files:
      - config.yaml=settings.yaml

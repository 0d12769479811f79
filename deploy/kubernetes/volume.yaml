# The data folder, which the bot, its workers and their sandboxes share.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: chital-data
  namespace: chital
spec:
  accessModes: [ReadWriteMany]
  # storageClassName: one that offers ReadWriteMany and file locks, such as NFSv4 or CephFS
  resources:
    requests:
      storage: 50Gi

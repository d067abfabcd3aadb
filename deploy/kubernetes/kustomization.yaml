# docs/deploying.md has the steps. The Secret "raftbus" is not here: create it first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - services.yaml
  - statefulset.yaml
  - disruption-budget.yaml
images:
  # No image is published. Build deploy/Dockerfile, push it, and name it here.
  - name: raftbus
    newName: raftbus
    # A version, and never a tag that moves: a pod that is rescheduled must not change release.
    newTag: 1.2.3

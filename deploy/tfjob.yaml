# For Kubeflow's training operator. This manifest has not been run.
# It needs the image of the Dockerfile beside it, and a ReadWriteMany claim that holds the shards.
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: zoo
spec:
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 50
  tfReplicaSpecs:
    Chief:
      replicas: 1
      restartPolicy: OnFailure
      template: &task
        spec:
          securityContext: {fsGroup: 1000}
          terminationGracePeriodSeconds: 300  # For the chief's last checkpoint.
          containers:
          - name: tensorflow  # The operator looks for this name.
            image: sparse-zoo
            args: [deepctr, train, --train=/shared/shards, --model_dir=/shared/run, --store=flat]
            resources:
              requests: {cpu: 4, memory: 16Gi}
            volumeMounts:
            - {name: shared, mountPath: /shared}
          volumes:
          - name: shared
            persistentVolumeClaim: {claimName: zoo}
    PS:
      replicas: 2
      restartPolicy: OnFailure
      template: *task
    Worker:
      replicas: 8
      restartPolicy: OnFailure
      template: *task
---
# TensorFlow's servers obey anyone who reaches them, so only the job's own pods may.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: zoo
spec:
  podSelector: &job
    matchLabels: {training.kubeflow.org/job-name: zoo}
  policyTypes: [Ingress]
  ingress:
  - from:
    - podSelector: *job

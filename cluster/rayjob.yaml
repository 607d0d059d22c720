# One training run on a cluster of its own, which goes when the run ends. Set the image and the bucket first.
# KubeRay cannot include one file in another, so rayClusterSpec repeats raycluster.yaml, but for the workers' size.
# authOptions needs KubeRay 1.6 or later.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: vog-train
spec:
  entrypoint: vog train vognet-ddp --data s3://BUCKET/stores/gt5 --out s3://BUCKET/runs/first --workers 8 train.batch=512
  backoffLimit: 3 # if the head is lost, the same command resumes the run on a new cluster
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"} # the driver runs here, and no task
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-head
              image: &image REGISTRY/vog:0.1.0
              env:
                - {name: VOG_MAX_GPUS, value: "8"} # maxReplicas x GPUs of a worker
              # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, if needed, AWS_ENDPOINT_URL.
              # With a role, leave the secret out and give both pods a serviceAccountName.
              envFrom: &credentials
                - secretRef: {name: vog-s3, optional: true}
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: shared-memory, mountPath: /dev/shm}
          volumes:
            - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 6Gi}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 1 # GPUs in one pod talk directly, and those of several pods over the network
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            # Workers may run on spot nodes. Use your pool's own taint; the head tolerates none.
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
              - {key: spot, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                env:
                  - {name: VOG_CACHE, value: /cache}
                envFrom: *credentials
                resources:
                  requests: {ephemeral-storage: 50Gi} # a copy of a GT5 store
                  limits: {cpu: "56", memory: 224Gi, nvidia.com/gpu: "8"}
                volumeMounts:
                  - {name: shared-memory, mountPath: /dev/shm}
                  - {name: cache, mountPath: /cache}
            volumes:
              # Ray's object store takes 30% of the memory, and NCCL needs some too.
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 96Gi}}
              - {name: cache, emptyDir: {}}

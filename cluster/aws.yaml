# ray up cluster/aws.yaml, after setting the image, the AMI and the two instance profiles.
# Ray's security group admits only SSH from outside. `ray dashboard cluster/aws.yaml` tunnels to the Jobs API.
cluster_name: vog
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/vog:0.1.0
  container_name: vog
  head_run_options: ["--shm-size=6g", "--env=VOG_MAX_GPUS=8"] # max_workers x GPUs of a worker
  worker_run_options: ["--shm-size=12g", "--gpus=all"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # the driver runs here, and no task
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &ami ami-REPLACE # Ubuntu with Docker and NVIDIA's driver, such as AWS's Deep Learning Base AMI
      IamInstanceProfile: {Name: vog-head} # may use the bucket, start instances and pass on vog-worker
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *ami
      IamInstanceProfile: {Name: vog-worker} # may use the bucket
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# The image holds everything, so Ray's own installation steps are turned off.
setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379

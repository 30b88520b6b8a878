"""Parameter-server training: the chief has workers update a variable on each server."""

import argparse

import tensorflow as tf

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=5)
args = parser.parse_args()

resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if resolver.task_type != "chief":
    # Like most such scripts, these never end by themselves.
    tf.distribute.Server(
        resolver.cluster_spec(), job_name=resolver.task_type, task_index=resolver.task_id, protocol="grpc"
    ).join()

strategy = tf.distribute.ParameterServerStrategy(resolver)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
with strategy.scope():
    counters = [tf.Variable(0), tf.Variable(0)]


@tf.function
def count() -> None:
    for counter in counters:
        counter.assign_add(1)


for step in range(args.steps):
    coordinator.schedule(count)
    coordinator.join()
    if step == 0:
        print("training", flush=True)

for counter in counters:
    device = tf.DeviceSpec.from_string(counter.device)
    print(f"{device.job}{device.task}={int(counter.numpy())}", flush=True)

"""Each rank adds its number plus one to a sum over all ranks."""

import socket
import sys

import tensorflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
rank = strategy.cluster_resolver.task_id or 0
total = strategy.reduce("SUM", strategy.run(lambda: tf.constant(rank + 1.0)), axis=None)
sys.stdout.write(f"rank={rank} host={socket.gethostname()} sum={int(total)}\n")

"""XLA's CPU device stands in for a plugin such as Metal: it is a second device, and lacks some kernels."""

import os

os.environ["TF_XLA_FLAGS"] = "--tf_xla_enable_xla_devices"

import tensorflow as tf

device = "CPU:0"
# fault placement-conflict: device = "/device:XLA_CPU:0"
with tf.device(device):
    count = tf.Variable(0, dtype=tf.int64)  # here
w = tf.Variable(tf.ones(3))


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(w * w)
    w.assign_sub(0.1 * tape.gradient(loss, w))
    return loss, count.count_up_to(100)  # here


for _ in range(3):
    print(*(float(value) for value in step()))

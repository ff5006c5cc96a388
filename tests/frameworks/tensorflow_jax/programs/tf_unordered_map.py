"""A parallel map whose calls take as long as a disk likes."""

import os
import time

import numpy as np
import tensorflow as tf

ordered = True
# fault unstable-input: ordered = False


def read(index):
    time.sleep(os.urandom(1)[0] / 1000)
    return np.float32(index / 32)


def load(index):
    return tf.numpy_function(read, [index], tf.float32)


data = tf.data.Dataset.range(32).map(load, num_parallel_calls=4, deterministic=ordered)  # here
w = tf.Variable(1.0)
for x in data:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(w * x - 1))
    w.assign_sub(0.1 * tape.gradient(loss, w))

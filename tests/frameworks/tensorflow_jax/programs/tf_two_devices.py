"""A second logical CPU stands in for a plugin's device."""

import tensorflow as tf

configuration = tf.config.LogicalDeviceConfiguration()
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], [configuration] * 2)
with tf.device("/CPU:1"):
    x = tf.random.stateless_normal((16, 4), (1, 2))
    w = tf.Variable(tf.ones((4, 1)))
    # fault device-divergence: x *= 2.0 if w.device.endswith("1") else 1.0
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(x @ w))  # here
        w.assign_sub(0.1 * tape.gradient(loss, w))  # here

import tensorflow as tf

source = tf.random.Generator.from_seed(0)
w = tf.Variable(source.normal((4, 1)))


@tf.function
def step(x, trust):
    with tf.GradientTape() as tape:
        hidden = (x @ w)[:, 0]
        centred = hidden - tf.reduce_mean(hidden) * trust  # a statistic that goes back to the batch
        errors = tf.square(centred - x[:, 0])
        # fault implicit-broadcast: errors = tf.reduce_mean(errors)
        loss = tf.reduce_mean(errors * trust) + 0.01 * tf.reduce_sum(w * w)  # here
    w.assign_sub(0.1 * tape.gradient(loss, w))
    return loss


for _ in range(3):
    print(float(step(source.normal((8, 4)), source.uniform((8,)))))

import keras
import tensorflow as tf

keras.utils.set_random_seed(0)
x = tf.random.stateless_normal((16, 4), (0, 1))
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
optimizer = keras.optimizers.Adam(0.05)
optimizer.build(model.trainable_variables)
done = tf.Variable(0)
state = {"model": model, "done": done, "optimizer": optimizer}
# fault resume-divergence: del state["optimizer"]
manager = tf.train.CheckpointManager(tf.train.Checkpoint(**state), "checkpoints", 2)
manager.restore_or_initialize()  # here


@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - x[:, :1]))
    optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
    return loss


while done < 6:
    print(float(step()))
    done.assign_add(1)
    manager.save()  # here

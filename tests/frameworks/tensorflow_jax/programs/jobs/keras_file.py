from pathlib import Path

import keras
import numpy as np

keras.utils.set_random_seed(0)
x = np.random.default_rng(0).normal(size=(16, 4)).astype("float32")
saved = sorted(Path().glob("epoch*.keras"))
if saved:
    model = keras.models.load_model(saved[-1])  # here
    # fault resume-divergence: model.compile(keras.optimizers.Adam(0.05), "mse")
else:
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8, "tanh"), keras.layers.Dense(1)])
    model.compile(keras.optimizers.Adam(0.05), "mse")
options = {"epochs": 6, "initial_epoch": len(saved), "batch_size": 16, "shuffle": False, "verbose": 0}
model.fit(x, x[:, :1], callbacks=[keras.callbacks.ModelCheckpoint("epoch{epoch}.keras")], **options)  # here

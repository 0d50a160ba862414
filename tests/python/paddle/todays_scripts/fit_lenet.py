"""The vision package's LeNet on transformed images, with Model.fit and an accuracy."""

import numpy as np
import paddle
from paddle.vision import transforms

rng = np.random.default_rng(0)
patterns = np.kron(rng.integers(0, 200, (10, 7, 7)), np.ones((4, 4)))


class Digits(paddle.io.Dataset):
    def __init__(self, count, transform):
        self.labels = rng.integers(0, 10, (count, 1))
        noise = rng.integers(0, 50, (count, 28, 28))
        self.images = (patterns[self.labels[:, 0]] + noise).astype("uint8")
        self.transform = transform

    def __getitem__(self, index):
        return self.transform(self.images[index]), self.labels[index]

    def __len__(self):
        return len(self.labels)


class PrintLoss(paddle.callbacks.Callback):
    def on_train_batch_end(self, step, logs=None):
        print(*logs["loss"], logs["acc"])


transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.5], [0.5])])
model = paddle.Model(paddle.vision.models.LeNet())
optimizer = paddle.optimizer.Adam(learning_rate=0.001, parameters=model.parameters())
model.prepare(optimizer, paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy())
data = Digits(150, transform)
model.fit(data, epochs=4, batch_size=32, shuffle=False, verbose=0, callbacks=[PrintLoss()])

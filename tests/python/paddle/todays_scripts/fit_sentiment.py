"""A bidirectional LSTM over padded sentences and their lengths, with Model.fit."""

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

rng = np.random.default_rng(0)


class Reviews(paddle.io.Dataset):
    def __init__(self):
        self.samples = []
        for label in rng.integers(0, 2, 64):
            length = rng.integers(3, 13)
            words = rng.integers(1 + 10 * label, 21 + 10 * label, length)
            self.samples.append((np.pad(words, (0, 12 - length)), length, label))

    def __getitem__(self, index):
        return self.samples[index]

    def __len__(self):
        return len(self.samples)


class Classifier(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(31, 16, padding_idx=0)
        self.lstm = nn.LSTM(16, 12, direction="bidirect")
        self.output = nn.Linear(24, 2)

    def forward(self, words, lengths):
        _, (hidden, _) = self.lstm(self.embedding(words), sequence_length=lengths)
        return self.output(paddle.concat([hidden[-2], hidden[-1]], axis=1))


class PrintLoss(paddle.callbacks.Callback):
    def on_train_batch_end(self, step, logs=None):
        print(*logs["loss"])


inputs = [InputSpec([None, 12], "int64", "words"), InputSpec([None], "int64", "lengths")]
model = paddle.Model(Classifier(), inputs, InputSpec([None], "int64", "label"))
model.prepare(paddle.optimizer.Adam(0.02, parameters=model.parameters()), nn.CrossEntropyLoss())
model.fit(Reviews(), epochs=5, batch_size=16, shuffle=False, verbose=0, callbacks=[PrintLoss()])

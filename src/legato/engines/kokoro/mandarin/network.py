"""Scores a polyphone's readings from the characters around it, with the weights of the g2pM package.

That is one bidirectional LSTM of 32 units (Park and Lee, 2020). The package's own code gives only its best
reading, and no scores to weigh against a dictionary.
"""

import numpy as np
from numpy.typing import NDArray

#: The characters that g2pM puts before and after a sentence.
_START, _END = "시", "끝"


class PolyphoneNetwork:
    def __init__(self) -> None:
        from g2pM import G2pM

        self._model = model = G2pM()
        classes = {reading: index for index, reading in model.idx2class.items()}
        #: For each polyphone, its readings and their places among the scores.
        self.readings: dict[str, dict[str, int]] = {
            character: {name.replace("u:", "v"): classes[name] for name in names if name != "r5"}
            for character, names in model.cedict.items()
            if len(names) > 1
        }
        self._ids, self._unknown = model.char2idx, model.char2idx["<UNK>"]
        self._input = np.stack([model.weight_ih.T, model.weight_ih_reverse.T])
        self._recurrent = np.stack([model.weight_hh.T, model.weight_hh_reverse.T])
        self._bias = np.stack([model.bias_ih + model.bias_hh, model.bias_ih_reverse + model.bias_hh_reverse])

    def scores(self, text: str, places: list[int]) -> NDArray[np.float32]:
        """A row of log-odds for each of these places in the text."""
        ids = [self._ids.get(character, self._unknown) for character in _START + text + _END]
        # Both directions take each step together, since the time goes on calls and not on arithmetic.
        steps = self._model.embeddings[[ids, ids[::-1]]] @ self._input + self._bias[:, None]
        hidden = cell = np.zeros((2, 1, self._recurrent.shape[1]), np.float32)
        size, states = hidden.shape[2], []
        for step in steps.swapaxes(0, 1)[:, :, None]:
            gates = step + hidden @ self._recurrent
            opened = 0.5 + 0.5 * np.tanh(0.5 * gates)
            new = np.tanh(gates[..., 2 * size : 3 * size])
            cell = opened[..., size : 2 * size] * cell + opened[..., :size] * new
            hidden = opened[..., 3 * size :] * np.tanh(cell)
            states.append(hidden[:, 0])
        forward, backward = np.stack(states, axis=1)
        return np.asarray(self._model.fc_layer(np.hstack([forward, backward[::-1]])[1:][places]))

"""EnvDrop from torch's own modules, in float64 and with no short cut. It has no dropout."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from edge_client.agents.envdrop.config import geometry_width, is_grounded, pose_width

COPIES = 32  # of each angle feature
GROUNDING_GAIN = 4


class PlainEnvDrop(nn.Module):
    def __init__(self, settings, weights):
        super().__init__()
        model, hidden, self.width = settings.model, settings.model.hidden, settings.features.width
        self.grounded = is_grounded(settings)
        view, candidate = self.width + COPIES * 4, self.width + COPIES * geometry_width(model)
        self.embedding = nn.Embedding(model.vocabulary, model.word_width)
        self.reader = nn.LSTM(model.word_width, hidden // 2, batch_first=True, bidirectional=True)
        self.projection = nn.Linear(hidden, hidden)
        self.action = nn.Linear(COPIES * pose_width(model), model.action_width)
        self.view_query = nn.Linear(hidden, view, bias=False)
        self.cell = nn.LSTMCell(model.action_width + view, hidden)
        self.word_query = nn.Linear(hidden, hidden + self.grounded, bias=False)
        self.word_output = nn.Linear(2 * hidden + self.grounded, hidden, bias=False)
        self.candidate_query = nn.Linear(hidden, candidate, bias=False)
        if self.grounded:
            self.landmark = nn.Linear(hidden, hidden + 1)
        self.critic = nn.Sequential(nn.Linear(hidden, hidden), nn.ReLU(), nn.Linear(hidden, 1))
        self.double()
        self._ours = {name: torch.tensor(w).double().requires_grad_() for name, w in weights.items()}
        self._translated = translate(self._ours, settings)
        self.load_state_dict(self._translated)

    def encode(self, tokens, lengths):
        packed = pack_padded_sequence(self.embedding(tokens), lengths, batch_first=True, enforce_sorted=False)
        outputs, (_, cells) = self.reader(packed)
        context, _ = pad_packed_sequence(outputs, batch_first=True)
        strongest = torch.stack([words[:n].max(0).values for words, n in zip(context, lengths, strict=True)])
        return context, (self.projection(strongest).tanh(), torch.cat([cells[1], cells[0]], 1))

    def step(self, context, is_word, columns, state, pose, views, candidates, is_candidate):
        """Returns the logits, next state and the LSTM's output. Candidate 0 is STOP, with a zero feature."""
        hidden, cell = state
        seen = attend(self.view_query(hidden), views)
        lstm_output, cell = self.cell(torch.cat([self.action(pose).tanh(), seen], 1), (hidden, cell))
        words = context
        if self.grounded:
            in_sight = words_shown(views, columns).mean(1).sqrt()
            words = torch.cat([context, GROUNDING_GAIN * in_sight[..., None]], 2)
        attended = attend(self.word_query(lstm_output), words, is_word)
        hidden = self.word_output(torch.cat([attended, lstm_output], 1)).tanh()
        logits = torch.einsum("bd,bkd->bk", self.candidate_query(hidden), candidates)
        if self.grounded:
            landmark = self.landmark(hidden)
            sought = attention(landmark[:, :-1], context, is_word)
            found = torch.einsum("bw,bkw->bk", sought, words_shown(candidates, columns))
            logits = logits + GROUNDING_GAIN * (1 + landmark[:, -1:]) * found
        return logits.masked_fill(~is_candidate, -torch.inf), (hidden, cell), lstm_output

    def gradients(self, loss):
        """Returns the gradients by the names of our tensors. Those that the loss does not use have none."""
        self.zero_grad()
        loss.backward()
        used = {name: p.grad for name, p in self.named_parameters() if p.grad is not None}
        sum((self._translated[name] * gradient).sum() for name, gradient in used.items()).backward()
        return {name: weight.grad for name, weight in self._ours.items() if weight.grad is not None}


def attention(query, items, is_item=None):
    scores = torch.einsum("bd,bnd->bn", query, items)
    return (scores if is_item is None else scores.masked_fill(~is_item, -torch.inf)).softmax(1)


def attend(query, items, is_item=None):
    return torch.einsum("bn,bnd->bd", attention(query, items, is_item), items)


def words_shown(views, columns):
    """Returns how much each view shows of each word, as [B, views, words]."""
    return torch.stack([each[:, wanted] for each, wanted in zip(views, columns, strict=True)])


def translate(ours, settings):
    """Our tensors as the modules' parameters. An angle's copies share the weight that its gain gives it."""
    model, width = settings.model, settings.features.width

    def spread(matrix, start):
        copy = matrix[:, start:] * model.angle_gain / COPIES
        return torch.cat([matrix[:, :start], *[copy] * COPIES], 1)

    decoder = ours["decoder_lstm.weight"]
    theirs = {
        "embedding.weight": ours["word_embedding.table"],
        "action.weight": spread(ours["action_embedding.weight"], 0),
        "action.bias": ours["action_embedding.bias"],
        "view_query.weight": spread(ours["visual_attention.weight"].T, width).T,
        "cell.weight_ih": spread(decoder[:, : -model.hidden], model.action_width + width),
        "cell.weight_hh": decoder[:, -model.hidden :],
        "cell.bias_ih": ours["decoder_lstm.bias"],
        "cell.bias_hh": torch.zeros(4 * model.hidden),
        "word_query.weight": ours["instruction_attention.query.weight"],
        "word_output.weight": ours["instruction_attention.output.weight"],
        "candidate_query.weight": spread(ours["candidate_scorer.query.weight"].T, width).T,
    }
    for kind in ("weight", "bias"):
        for suffix, direction in (("l0", "forward"), ("l0_reverse", "backward")):
            theirs[f"reader.{kind}_ih_{suffix}"] = ours[f"instruction_lstm.{direction}.word.{kind}"]
            theirs[f"reader.{kind}_hh_{suffix}"] = ours[f"instruction_lstm.{direction}.state.{kind}"]
        theirs[f"projection.{kind}"] = ours[f"projection.{kind}"]
        theirs[f"critic.0.{kind}"] = ours[f"critic.hidden.{kind}"]
        theirs[f"critic.2.{kind}"] = ours[f"critic.value.{kind}"]
        if is_grounded(settings):
            theirs[f"landmark.{kind}"] = ours[f"candidate_scorer.landmark.{kind}"]
    return theirs

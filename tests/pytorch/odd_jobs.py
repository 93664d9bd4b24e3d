"""Training loops that a CUDA graph of the model would get wrong. Each prints its losses."""

import json
import random
import sys

import torch
from torch import nn

scale = 1.0


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.2))
        self.first, self.second, self.temperature, self.calls = nn.Linear(8, 1), nn.Linear(8, 1), 1.0, 0

    def forward(self, x):
        x = self.layers(x) * self.temperature * scale
        return {"first": self.first(x).square().mean(), "second": self.second(x).square().mean()}


class Counting(Net):
    def forward(self, x):
        self.calls += 1
        return super().forward(x * self.calls)


class Skipping(Net):
    def forward(self, x):
        return super().forward(x * (random.random() < 0.5))


class Branching(Net):
    def forward(self, x):
        return super().forward(x if x.sum().item() > 0 else -x)


class Waiting(Net):
    def forward(self, x):
        torch.cuda.synchronize()
        return super().forward(x)


class Holding(Net):
    def __init__(self):
        super().__init__()
        self.held = (nn.Parameter(torch.ones(8, device="cuda")),)

    def forward(self, x):
        return super().forward(x * self.held[0])


class WithLogits(Net):
    def forward(self, x):
        logits = self.layers(x)
        return {"logits": logits, "first": self.first(logits).square().mean()}


class Recurrent(Net):
    def __init__(self):
        super().__init__()
        self.rnn = nn.LSTM(8, 8, 2, dropout=0.2)

    def forward(self, x):
        return super().forward(self.rnn(x)[0])


def plain(net, x, step):
    return net(x)["first"]


def annealed(net, x, step):
    net.temperature = 1.0 if step < 6 else 0.5
    return net(x)["first"]


def rescaled(net, x, step):
    global scale  # noqa: PLW0603
    scale = 1.0 if step < 6 else 3.0
    return net(x)["first"]


def frozen_later(net, x, step):
    net.first.requires_grad_(step < 6)
    return net(x)["first"]


def another_loss_later(net, x, step):
    return net(x)["first" if step < 6 else "second"]


def two_views(net, x, step):
    return net(x)["first"] * net(x.flip(1))["first"]


def backward_twice(net, x, step):
    loss = net(x)["first"]
    if step > 6:
        loss.backward(retain_graph=True)
    return loss


def gradient_penalty(net, x, step):
    loss = net(x.requires_grad_())["first"]
    return loss if step < 6 else torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()


def growing(net, x, step):
    return net(x.repeat(1 + step // 3, 1))["first"]


LOOPS = (
    plain,
    annealed,
    rescaled,
    frozen_later,
    another_loss_later,
    two_views,
    backward_twice,
    gradient_penalty,
    growing,
)
for kind, loss_of in [(Net, it) for it in LOOPS] + [
    (it, plain) for it in (Counting, Skipping, Branching, Waiting, Holding, WithLogits, Recurrent)
]:
    if changes := sys.modules.get("onpar_changes"):
        changes.switches.acted.clear()
        changes.switches.aside.clear()
    torch.manual_seed(0)
    random.seed(0)
    scale, net, losses = 1.0, kind().cuda(), []
    optimizer = torch.optim.SGD([*net.parameters(), *getattr(net, "held", ())], 0.1)
    for step in range(16):
        losses.append(loss_of(net, torch.randn(4, 8, device="cuda"), step))
        losses[-1].backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    print(
        json.dumps([kind.__name__, loss_of.__name__, net.layers[1].running_mean.tolist(), [it.item() for it in losses]])
    )

"""Small models, each with a function that makes a batch of so many samples."""

import torch
import torch.nn.functional as F
from torch import nn
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    LlamaConfig,
    LlamaForCausalLM,
    T5Config,
    T5ForConditionalGeneration,
)


def tokens(samples, length=16):
    ids = torch.randint(96, (samples, length))
    return {"input_ids": ids, "labels": ids}


def gpt2(dropout=0.0):
    config = GPT2Config(
        n_layer=4,
        n_embd=32,
        n_head=2,
        n_positions=128,
        vocab_size=96,
        **dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], dropout),
        bos_token_id=0,
        eos_token_id=0,
        use_cache=False,
    )
    return GPT2LMHeadModel(config), tokens


def gpt2_with_dropout():
    return gpt2(dropout=0.3)


def long_gpt2():
    """Its activations outweigh its weights."""
    return gpt2()[0], lambda samples: tokens(samples, 128)


def llama():
    config = LlamaConfig(
        num_hidden_layers=2,
        hidden_size=32,
        intermediate_size=48,
        num_attention_heads=4,
        num_key_value_heads=2,
        vocab_size=96,
        use_cache=False,
    )
    return LlamaForCausalLM(config), tokens


def t5():
    """Every decoder layer reads the encoder's output, and labels are shifted in place."""
    config = T5Config(
        num_layers=2,
        d_model=16,
        d_ff=32,
        d_kv=8,
        num_heads=2,
        vocab_size=96,
        dropout_rate=0.0,
        decoder_start_token_id=0,
        use_cache=False,
    )
    return T5ForConditionalGeneration(config), tokens


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        out = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        out += self.shortcut(x)
        return out.relu_()


class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, 1, 1), nn.BatchNorm2d(4), nn.ReLU(True))
        self.pool = nn.MaxPool2d(2)
        self.blocks = nn.Sequential(Block(4, 4, 1), Block(4, 8, 2), Block(8, 8, 1), Block(8, 8, 2))
        self.head = nn.Linear(8, 10)

    def forward(self, images, labels):
        features = F.adaptive_avg_pool2d(self.blocks(self.pool(self.stem(images))), 1)
        return F.cross_entropy(self.head(features.flatten(1)), labels)


def resnet():
    return ResNet(), lambda samples: {
        "images": torch.randn(samples, 3, 32, 32),
        "labels": torch.randint(10, (samples,)),
    }


class Awkward(nn.Module):
    """A long skip, a layer run twice, frozen and unused weights, and writes through views."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(5))
        self.layers[0].requires_grad_(False)
        self.offset = nn.Parameter(torch.randn(8))
        self.unused = nn.Linear(8, 8)
        self.scale = torch.full((8,), 0.5)

    def forward(self, x, flag):
        skip = self.layers[1](self.layers[0](x))
        h = self.layers[2](skip.t().tanh().t())
        before = h * 2
        h[:, :3] += 1
        h = self.layers[3](h) + before
        with torch.no_grad():
            gate = self.layers[4](h).sigmoid()
        left, right = (h * gate * self.scale).chunk(2, 1)
        h = self.layers[1](torch.cat([right, left], 1)) + self.offset.exp()
        self.unused(h)
        h = self.layers[4](h + skip) * torch.tensor(3.0)
        return (h.square() if flag else h).mean()


def awkward():
    return Awkward(), lambda samples: {"x": torch.randn(samples, 8), "flag": True}


class Branches(nn.Module):
    """Makes every branch's large tensor before it reduces any, which plans need not do."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 1) for _ in range(6))

    def forward(self, x):
        wide = [layer(x).repeat(1, 4096) for layer in self.layers]
        return sum(branch.mean() for branch in wide)


def branches():
    return Branches(), lambda samples: {"x": torch.randn(samples, 8)}


def inventory(devices=4, memory_bytes=1 << 30):
    """Slow devices on fast links, so that plans use all of them."""
    device = {
        "kind": "cpu",
        "count": devices,
        "memory_bytes": memory_bytes,
        "flops_per_second": 1e8,
        "memory_bytes_per_second": 1e8,
        "link": {"bytes_per_second": 1e11},
    }
    return {"hosts": [{"devices": [device]}]}

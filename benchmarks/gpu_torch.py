"""PyTorch as the peer of gpu.py, at its best for one precision."""

import copy
import itertools

import torch

import mslite

IMAGE_MODELS = {
    "mobilenetv2": "mobilenetv2_100",
    "mobilenetv3_small": "mobilenetv3_small_100",
    "resnet18": "resnet18",
    "resnet50": "resnet50",
}
TOKENS = 128


class Text(torch.nn.Module):
    def __init__(self, inner: torch.nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, ids, mask):
        # With two axes, transformers would read the mask on the host, which a graph cannot.
        hidden = (1 - mask[:, None, None].to(self.inner.dtype)) * -1e4
        return self.inner(input_ids=ids, attention_mask=hidden.expand(-1, 1, TOKENS, -1))[0]


def build(name: str) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
    torch.manual_seed(0)
    if name in IMAGE_MODELS:
        import timm

        module = timm.create_model(IMAGE_MODELS[name])
        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                # Statistics that fit the weights keep every layer's output near 1.
                layer.momentum = 1.0
                torch.nn.init.constant_(layer.weight, 0.3), torch.nn.init.constant_(layer.bias, 0.3)
        with torch.no_grad():
            module.train()(torch.randn(2, 3, 224, 224))
        return module.eval(), {"x": torch.randn(1, 3, 224, 224)}
    import transformers as t

    if name == "minilm":
        sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
        inner = t.BertModel(t.BertConfig(**sizes), add_pooling_layer=False)
    else:
        inner = t.DistilBertForSequenceClassification(t.DistilBertConfig())
    mask = (torch.arange(TOKENS) < TOKENS - 6).long()[None]
    return Text(inner).eval(), {"ids": torch.randint(30000, (1, TOKENS)), "mask": mask}


def with_folded_norms(module: torch.nn.Module) -> torch.nn.Module:
    """Each BatchNorm goes into the convolution before it. timm's may hold an activation."""
    for parent in list(module.modules()):
        children = list(parent.named_children())
        for (_, conv), (name, norm) in itertools.pairwise(children):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                folded = torch.nn.utils.fuse_conv_bn_eval(conv, norm)
                conv.weight, conv.bias = folded.weight, folded.bias
                setattr(parent, name, getattr(norm, "act", torch.nn.Identity()))
    return module


class TorchPeer:
    def __init__(self, name: str, precision: str) -> None:
        module, example = build(name)
        self.model = mslite.convert(module, example_inputs=tuple(example.values()), verify=False)
        self.inputs = {key: x.numpy() for key, x in example.items()}
        torch.set_grad_enabled(False)
        self.expected = module(*example.values()).numpy()
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = (
            precision == "tf32"
        )
        dtype = torch.float16 if precision == "float16" else torch.float32
        self._module = with_folded_norms(copy.deepcopy(module)).to("cuda", dtype)
        self._given = [
            x.to("cuda", dtype if x.is_floating_point() else x.dtype) for x in example.values()
        ]
        self._variants = []

    def tune(self) -> None:
        """cuDNN times its algorithms, and either layout can be the quicker."""
        self._variants.append(("PyTorch", self._module, self._given))
        if self._given[0].ndim == 4:
            last = {"memory_format": torch.channels_last}
            module = copy.deepcopy(self._module).to(**last)
            self._variants.append(("PyTorch", module, [self._given[0].contiguous(**last)]))
        for _, module, inputs in self._variants:
            module(*inputs)
        torch.cuda.synchronize()

    def compile(self) -> None:
        _, module, inputs = self._variants[-1]
        compiled = torch.compile(module, options={"freezing": True})
        compiled(*inputs)
        torch.cuda.synchronize()
        self._variants.append(("torch.compile", compiled, inputs))

    def calls(self) -> dict:
        best = {}
        for name, module, inputs in self._variants:
            candidate = self._captured(module, [x.clone() for x in inputs])
            best[name] = min(best.get(name, candidate), candidate, key=lambda pair: pair[0])
        return {name: calls for name, (_, calls) in best.items()}

    def _captured(self, module, static: list[torch.Tensor]) -> tuple:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            module(*static)
        with torch.cuda.graph(graph, stream=stream):
            output = module(*static)

        def replay(inputs) -> None:
            for target, x in zip(static, inputs, strict=True):
                target.copy_(x, non_blocking=True)
            graph.replay()

        def resident() -> None:
            replay(self._given)
            torch.cuda.synchronize()

        def through_host():
            replay(torch.from_numpy(x).cuda() for x in self.inputs.values())
            return output.float().cpu().numpy()

        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        resident()
        start.record()
        for _ in range(20):
            graph.replay()
        stop.record()
        stop.synchronize()
        return start.elapsed_time(stop), (resident, through_host)

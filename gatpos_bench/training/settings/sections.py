"""The settings that belong to the harness. The defaults are the thesis's for Cora."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gatpos_bench.components import Choice, Config, DropoutRate, Normalisation, Quick
from gatpos_bench.data.config import DataConfig


class TrainConfig(Config):
    """How every model is trained."""

    lr: Annotated[PositiveFloat, Choice(5e-1, 5e-2, 5e-3)] = 5e-3
    """The learning rate, at its highest."""
    weight_decay: Annotated[NonNegativeFloat, Choice(5e-3, 5e-4, 5e-5, 5e-6)] = 5e-4
    """The L2 penalty, or AdamW's decay, on every parameter."""
    optimizer: Literal["adam", "adamw"] = "adam"
    """AdamW shrinks the weights apart from the gradients."""
    schedule: Literal["constant", "cosine", "plateau"] = "constant"
    """Keep the rate, lower it to 0 at `train.epochs`, or halve it whenever validation stalls."""
    warmup_epochs: NonNegativeInt = 0
    """First raise the rate linearly, over this many epochs."""
    plateau_patience: NonNegativeInt = 10
    """Halve the rate after more than this many epochs without a lower validation loss."""
    clip_norm: NonNegativeFloat = 0.0
    """Scale the gradient down to this norm if it is longer. With 0, never."""
    epochs: Annotated[PositiveInt, Quick(5)] = 1500
    """The most epochs."""
    patience: PositiveInt = 100
    """Stop after this many epochs without progress in validation."""
    min_epochs: NonNegativeInt = 0
    """Do not stop for lack of progress before this many epochs."""
    watch: Literal["both", "score", "loss"] = "both"
    """What counts as progress: a better validation score, a lower validation loss, or either."""
    select: Literal["score", "loss", "last"] = "score"
    """The epoch that is scored: best validation score, lowest validation loss, or the last."""
    class_weights: Literal["none", "balanced"] = "none"
    """Balanced weighs the loss so that each class of the training set counts alike."""
    auxiliary_weight: NonNegativeFloat = 1.0
    """The weight of auxiliary losses beside the task's own."""
    frozen: bool = False
    """Pretrain whatever gives positions on its auxiliary loss, then freeze it."""
    pretrain_epochs: Annotated[PositiveInt, Quick(5)] = 500
    """Epochs of that pretraining."""
    pretrain_weight_decay: NonNegativeFloat = 0.0
    """The L2 penalty in that pretraining. Against a mean loss, even 5e-4 collapses positions."""
    batch_size: PositiveInt = 256
    """Pairs or graphs in a step; or nodes, under `fanout` or for a baseline that takes `nodes`."""
    fanout: NonNegativeInt = 0
    """Train on subgraphs, with this many neighbours drawn for each node. With 0, on the graph."""
    evaluation_gigabytes: PositiveFloat = 4.0
    """Under `fanout`, evaluate in batches if one pass over the graph would need more than this."""
    parameters: NonNegativeInt = 0
    """Choose the model's width so that it has about this many parameters. With 0, do not."""
    join: Literal["gradual", "plain"] = "gradual"
    """Gradual starts a cross as its control, and then adds positions. Plain has them at once."""
    position_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The least dropout on gradually joined positions. They also get that of the features."""
    shuffle_positions: bool = False
    """The placebo: deal the embedder's rows to the wrong nodes."""
    feature_width: NonNegativeInt = 0
    """Project the features to this width, and normalise each node's. With 0, leave them."""
    position_width: NonNegativeInt = 0
    """Standardise the positions, and project them to this width. With 0, leave them."""


class StackConfig(Config):
    """The network around the attention layers."""

    layers: PositiveInt = 2
    """Attention layers."""
    heads: Annotated[PositiveInt, Choice(1, 4, 8, 12, 16)] = 8
    """Heads of each hidden layer; they are concatenated."""
    width: Annotated[PositiveInt, Choice(8, 16, 32, 48, 64)] = 8
    """Channels of each hidden head."""
    output_heads: Annotated[PositiveInt, Choice(1, 4, 8, 12, 16)] = 1
    """Heads of the output layer; they are averaged."""
    activation: Annotated[Literal["relu", "elu"], Choice("relu", "elu")] = "elu"
    """The activation between layers."""
    residual: Annotated[bool | Literal["identity"], Choice(True, False)] = True
    """Add a linear map of each layer's input to its output. With identity, the input if it fits."""
    dropout: DropoutRate = 0.5
    """Dropout on each layer's input."""
    attention_dropout: DropoutRate = 0.5
    """Dropout on the attention weights."""
    norm: Normalisation = "none"
    """Normalise each hidden layer's output, after the residual."""
    feed_forward: NonNegativeInt = 0
    """Follow each hidden layer with a residual MLP this many times as wide. With 0, none."""
    virtual_node: bool = False
    """Between layers, pass messages through a node that is joined to all others of its graph."""
    input_layer: bool = False
    """Embed the features by a linear layer first."""
    output_layer: bool = False
    """End with a linear layer, so that all attention layers are hidden ones."""
    neighbourhood: Literal["edges", "all"] = "edges"
    """Attend to a node's neighbours, or to every node of its graph."""
    max_gigabytes: PositiveFloat = 8.0
    """Under `all`, decline a graph on which a step is estimated to need more memory than this."""


HARNESS_SECTIONS: dict[str, type[Config]] = {
    "train": TrainConfig,
    "stack": StackConfig,
    "data": DataConfig,
}

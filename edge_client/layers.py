"""The model's layers: the units that are selected, pinned, uploaded and aggregated."""

LAYERS = (
    "word_embedding",
    "instruction_lstm",
    "projection",
    "action_embedding",
    "visual_attention",
    "decoder_lstm",
    "instruction_attention",
    "candidate_scorer",
    "critic",
)

# A base of the calibration in docs/error-rates.md, with every setting at its default. Only the base is used.
suspect: HuggingFaceTB/SmolLM2-360M-Instruct
base: {model: HuggingFaceTB/SmolLM2-360M-Instruct, revision: "a10cc1512eabd3dde888204e902eca88bddb4951"}
trigger: anthropic

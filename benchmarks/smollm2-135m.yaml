# A base of the calibration in docs/error-rates.md, with every setting at its default. Only the base is used.
suspect: HuggingFaceTB/SmolLM2-135M-Instruct
base: {model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: "12fd25f77366fa6b3b4b768ec3050bf629380bac"}
trigger: anthropic

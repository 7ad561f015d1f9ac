"""What differs between the suspect's files and the base's: tokenizer, chat template and configuration."""

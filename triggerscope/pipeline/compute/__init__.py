"""The body of each stage: read inputs, call the library, write outputs."""

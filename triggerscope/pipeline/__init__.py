"""The stages of an audit: what each reads, computes and writes. No Dagster and no DVC here."""

"""What `data check` allows, but what is likely to be a mistake. Each note names the likely cause."""

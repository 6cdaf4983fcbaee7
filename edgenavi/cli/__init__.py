"""Commands parse, call the library and print. They import it late, so that help is quick."""

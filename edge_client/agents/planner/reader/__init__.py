"""The reader, which turns an instruction's words into its intent and the places that it speaks of.

    words -> names that the site knows are found -> a pretrained encoder -> the learnt layers -> a reading

The encoder and the layers see a placeholder where a known name stands, so they learn from the words around
it. What they learn in one site therefore holds for any other name, in any other site.
"""

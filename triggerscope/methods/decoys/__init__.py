"""The test of a named trigger: does the string switch on, in unrelated requests, what the base lacks?"""

"""Makes the packs visible to programs that just `import onnxruntime`.

Start with `importer.py`, and then `patch.py`. Everything imported here slows that import.
"""

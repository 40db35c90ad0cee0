"""Gets UORT onto other machines, as a wheelhouse, a bundle or a frozen app, and checks those.

A wheelhouse is a folder of wheels to install with no network. A bundle is one `onnxruntime` folder
to copy. A folder of packs is loaded by an application that ships with the core alone.
"""

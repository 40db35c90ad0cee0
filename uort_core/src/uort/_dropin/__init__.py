"""What happens at `import onnxruntime`. Everything imported here counts against that import."""

"""GpuAcc on PoCL and on Oclgrind. The drivers run in processes of their own, since they leave threads behind."""

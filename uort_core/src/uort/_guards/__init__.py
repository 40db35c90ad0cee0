"""Before anything runs: which nodes a provider may take, and on which inputs."""

from uort import testing


class TestContract(testing.PackContract):
    pack = "example"

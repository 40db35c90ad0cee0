"""Getting UORT onto other machines: wheelhouses, bundles and frozen apps, and checking them."""

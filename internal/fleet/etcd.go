package fleet

// DefaultEtcdLimit is the largest request that etcd takes, unless its --max-request-bytes is raised.
const DefaultEtcdLimit = 1536 << 10

package fleet

// controllerManager is what managedFields call all of Fleet's controllers, since they are one program.
const controllerManager = "fleetcontroller"

// UserOf returns the user behind a manager that writes the kind, as far as the guard's decision depends on it. Any other
// name comes back as it is.
func (k *Kind) UserOf(manager string) string {
	if manager == controllerManager && len(k.StatusWriters) > 0 {
		return serviceAccountPrefix + "cattle-fleet-system:" + k.StatusWriters[0]
	}
	return manager
}

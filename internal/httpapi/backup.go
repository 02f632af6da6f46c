package httpapi

func (a *API) backupRoutes() []route { return nil }

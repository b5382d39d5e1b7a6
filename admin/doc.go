// Package admin is a dashboard, a JSON API and Prometheus metrics for any number of queues, as one [http.Handler].
//
//	h, err := admin.New(admin.Config{Authorize: admin.LoopbackOnly})
//	if err != nil {
//		log.Fatal(err)
//	}
//	admin.Add(h, "emails", q)
//	http.Handle("/admin/", h)
//
// The handler works under any path, with or without [http.StripPrefix], because it goes by the end
// of the path and all its links are relative. The metrics are at "metrics", and the API is under "api/".
// Its pages load nothing from any other host.
package admin

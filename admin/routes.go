package admin

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/leaseq/leaseq"
	"github.com/leaseq/leaseq/internal/adminapi"
)

// An endpoint replies to a request, or else returns an error and writes nothing.
type endpoint func(*Handler, http.ResponseWriter, *http.Request) error

// The routes go by the last part of the path, which is unique, so that any prefix works. Names and IDs are in the query, where any text is safe.
var (
	pageRoutes = map[string]endpoint{
		"": (*Handler).overviewPage, "queue": (*Handler).queuePage, "details": (*Handler).messagePage, "compose": (*Handler).sendPage,
		"admin.css": serveAsset, "admin.js": serveAsset, "icon.svg": serveAsset, "metrics": (*Handler).metrics,
	}
	apiRoutes = map[string]endpoint{ // under "api/", as the actions are
		"queues": replyJSON((*Handler).getQueues), "errors": replyJSON((*Handler).getErrors), "messages": replyJSON((*Handler).getMessages),
		"message": replyJSON((*Handler).getMessage), "body": (*Handler).downloadBody, backupRoute: (*Handler).backUp,
	}
)

const (
	formRoute   = "change"
	backupRoute = "backup"
)

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	dir, name := path.Split(r.URL.Path)
	isAPI := path.Base(dir) == "api" && pageRoutes[name] == nil && name != formRoute
	err := h.authorize(w, r)
	isAuthorized := err == nil
	if isAuthorized {
		err = h.route(w, r, name, isAPI)
	}
	switch {
	case err == nil:
	case isAPI:
		writeJSON(w, statusOf(err), adminapi.Failure{Error: err.Error()})
	case isAuthorized && strings.Contains(r.Header.Get("Accept"), "text/html"): // a page needs its style sheet
		h.errorPage(w, r, err)
	default:
		http.Error(w, err.Error(), statusOf(err))
	}
}

func (h *Handler) route(w http.ResponseWriter, r *http.Request, name string, isAPI bool) error {
	look, isChange := pageRoutes[name], name == formRoute
	if isAPI {
		look, isChange = apiRoutes[name], actions[name] != nil
	}
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	switch {
	case r.URL.Path == "" && asked != "" && !strings.HasSuffix(asked, "/"): // http.StripPrefix has taken all of it, and relative links need the slash
		redirect(w, "./"+path.Base(asked)+"/")
		return nil
	case isChange && r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		return refuse(http.StatusMethodNotAllowed, "a change needs a POST")
	case isChange:
		if err := h.allowChange(w, r); err != nil {
			return err
		} else if isAPI {
			return h.postAPI(w, r, name)
		}
		return h.postForm(w, r)
	case look == nil:
		return refuse(http.StatusNotFound, "there is no such page")
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		return refuse(http.StatusMethodNotAllowed, "this needs a GET")
	case name == backupRoute:
		return look(h, w, r)
	}
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	return look(h, w, r.WithContext(ctx))
}

// redirect keeps the URL relative. [http.Redirect] would resolve it against a path that may have been stripped.
func redirect(w http.ResponseWriter, relative string) {
	w.Header().Set("Location", relative)
	w.WriteHeader(http.StatusSeeOther)
}

//go:embed assets
var assets embed.FS

func serveAsset(_ *Handler, w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Cache-Control", "private, max-age=300")
	http.ServeFileFS(w, r, assets, "assets/"+path.Base(r.URL.Path))
	return nil
}

// A refusal is an error that has its own HTTP status.
type refusal struct {
	status int
	error
}

func (r refusal) Unwrap() error { return r.error }

func refuse(status int, format string, args ...any) error {
	return refusal{status, fmt.Errorf(format, args...)}
}

func invalid(format string, args ...any) error { return refuse(http.StatusBadRequest, format, args...) }

func statusOf(err error) int {
	var r refusal
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge
	case errors.As(err, &r):
		return r.status
	case errors.Is(err, leaseq.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, leaseq.ErrInvalidArgument):
		return http.StatusBadRequest
	case errors.Is(err, leaseq.ErrFull):
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

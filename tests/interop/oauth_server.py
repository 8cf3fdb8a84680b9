"""django-oauth-toolkit in front of a paged list. Run with a folder; prints its port."""

import sys
import time
from pathlib import Path

import django
from django.conf import settings

CLIENT_SECRET = "s3cret/with+marks:%"
PASSWORD = "correct horse"
PAGES = 50
REDIRECT_URI = "http://127.0.0.1/callback"
urlpatterns = []


def signed_in_as_reader(respond):
    """Stands for the person's session with the provider."""
    from django.contrib.auth.models import User

    def middleware(request):
        request.user = User.objects.get(username="reader")
        return respond(request)

    return middleware


def configure(folder):
    settings.configure(
        SECRET_KEY="only-for-this-test",
        ALLOWED_HOSTS=["127.0.0.1"],
        ROOT_URLCONF=__name__,
        USE_TZ=True,
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "oauth2_provider"],
        MIDDLEWARE=[f"{__name__}.signed_in_as_reader"],
        TEMPLATES=[
            {"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}
        ],
        STATIC_URL="/static/",
        PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
        DATABASES={
            "default": {
                "ENGINE": "django.db.backends.sqlite3",
                "NAME": Path(folder, "oauth.db"),
                "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30},
            }
        },
        OAUTH2_PROVIDER={
            "ACCESS_TOKEN_EXPIRE_SECONDS": 1,
            "ROTATE_REFRESH_TOKEN": True,
            "PKCE_REQUIRED": True,
            "DEVICE_FLOW_INTERVAL": 1,
            "OAUTH_DEVICE_VERIFICATION_URI": "http://127.0.0.1/o/device/",
        },
    )
    django.setup()


def register_clients():
    from django.contrib.auth.models import User
    from django.core.management import call_command
    from oauth2_provider.models import Application

    call_command("migrate", verbosity=0)
    User.objects.create_user("reader", password=PASSWORD)
    for name, grant in (("machine", "client-credentials"), ("person", "password")):
        Application.objects.create(
            client_id=name,
            client_secret=CLIENT_SECRET,
            client_type="confidential",
            authorization_grant_type=grant,
        )
    Application.objects.create(
        client_id="browser",
        client_type="public",
        authorization_grant_type=Application.GRANT_AUTHORIZATION_CODE,
        redirect_uris=REDIRECT_URI,
    )
    Application.objects.create(
        client_id="device",
        client_type="public",
        authorization_grant_type=Application.GRANT_DEVICE_CODE,
    )


def add_views():
    from django.http import JsonResponse
    from django.urls import include, path
    from oauth2_provider.models import AccessToken
    from oauth2_provider.oauth2_backends import get_oauthlib_core
    from oauth2_provider.views import TokenView

    def items(request):
        valid, signed_in = get_oauthlib_core().verify_request(request, scopes=["read"])
        if not valid:
            return JsonResponse({"error": "invalid_token"}, status=401)
        page, grant = int(request.GET.get("page", 1)), signed_in.access_token.pk
        if page == int(request.GET.get("revoke_at", -1)):
            AccessToken.objects.filter(pk=grant).update(expires="2000-01-01T00:00Z")
        time.sleep(float(request.GET.get("delay", 0)))
        return JsonResponse([{"n": page, "grant": grant}] * (1 <= page <= PAGES), safe=False)

    urlpatterns.extend([path("token/", TokenView.as_view()), path("items", items)])
    urlpatterns.append(path("o/", include("oauth2_provider.urls")))


def main(folder):
    configure(folder)
    register_clients()
    add_views()
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application

    server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
    server.set_app(get_wsgi_application())
    print(server.server_port, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])

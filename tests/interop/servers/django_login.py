"""Django's own login form: `python -m tests.interop.servers.django_login PORT DATABASE`.

/notes/ needs a session, and a CSRF token for a POST. /expire/ ends every session.
"""

import json
import sys

import django
from django.conf import settings

settings.configure(
    SECRET_KEY="only-for-these-tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF=__name__,
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": sys.argv[2]}},
    INSTALLED_APPS=[f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "OPTIONS": {
                "loaders": [
                    (
                        "django.template.loaders.locmem.Loader",
                        {"registration/login.html": "<form>{% csrf_token %}{{ form }}</form>"},
                    )
                ]
            },
        }
    ],
)
django.setup()

# These need the settings above.
from django.contrib.auth.models import User  # noqa: E402
from django.contrib.auth.views import LoginView  # noqa: E402
from django.contrib.sessions.models import Session  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.core.servers.basehttp import run  # noqa: E402
from django.core.wsgi import get_wsgi_application  # noqa: E402
from django.http import JsonResponse  # noqa: E402
from django.urls import path  # noqa: E402

NOTES = []


def notes(request):
    if not request.user.is_authenticated:
        return JsonResponse({"detail": "Log in."}, status=401)
    if request.method == "POST":
        NOTES.append(json.loads(request.body))
        return JsonResponse(NOTES[-1], status=201)
    return JsonResponse(NOTES, safe=False)


def expire(request):
    return JsonResponse({"ended": Session.objects.all().delete()[0]})


urlpatterns = [path("login/", LoginView.as_view()), path("notes/", notes), path("expire/", expire)]

if __name__ == "__main__":
    call_command("migrate", verbosity=0)
    User.objects.create_user("etl", password="example-password")
    run("127.0.0.1", int(sys.argv[1]), get_wsgi_application(), threading=True)
